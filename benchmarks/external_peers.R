# One line in (method, estimand, the path of a table), one line out (estimate, limits, CPU seconds).
suppressMessages({library(dbarts); library(grf)})

with_bart <- function(x, z, y, estimand) {
  chance <- bart(x, z, ntree = 50, nskip = 200, ndpost = 200, verbose = FALSE)
  x <- cbind(x, propensity = colMeans(pnorm(chance$yhat.train)))
  target <- if (estimand == "ATT") z == 1 else rep(TRUE, length(z))
  fit <- bart(cbind(x, z = z), y, cbind(x, z = 1 - z)[target, ],
              ntree = 200, nskip = 500, ndpost = 500, verbose = FALSE)
  link <- if (all(y %in% 0:1)) pnorm else identity
  gaps <- link(fit$yhat.train[, target]) - link(fit$yhat.test)
  draws <- gaps %*% (2 * z[target] - 1) / sum(target)
  c(mean(draws), quantile(draws, c(0.025, 0.975)))
}

with_grf <- function(x, z, y, estimand) {
  forest <- causal_forest(x, y, z, num.trees = 500, num.threads = 1, seed = 1)
  sample <- if (estimand == "ATT") "treated" else "all"
  effect <- suppressWarnings(average_treatment_effect(forest, target.sample = sample))
  effect[1] + c(0, -1.96, 1.96) * effect[2]
}

requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  request <- strsplit(line, "\t")[[1]]
  table <- as.matrix(read.csv(request[3]))
  method <- list(bart = with_bart, grf = with_grf)[[request[1]]]
  set.seed(1)
  time <- system.time(result <- method(table[, -(1:2)], table[, 1], table[, 2], request[2]))
  cat(format(c(result, time[["user.self"]]), digits = 12), "\n")
  flush(stdout())
}
