# Writes matchit.csv and matchit.json: Rscript matchit.R, in this folder.
library(MatchIt)
set.seed(1)
n <- 240
data <- data.frame(
  age = round(rnorm(n, 50, 10), 4), bmi = round(rnorm(n, 26, 4), 4), lab = round(rexp(n), 4),
  sex = rbinom(n, 1, 0.5), site = sample(c("a", "b", "c"), n, TRUE),
  ward = sample(40, n, TRUE), w = round(runif(n, 0.5, 3), 2)
)
data$d <- rbinom(n, 1, plogis(-1.4 + (data$age - 50) / 15 + (data$bmi - 26) / 10 + 0.4 * data$sex))
data$y <- round(data$age / 10 + data$lab + data$d + rnorm(n), 4)
write.csv(data, "matchit.csv", row.names = FALSE, quote = FALSE)

f <- d ~ age + bmi + lab + sex + site
logit <- 'link = "linear.logit"'
calls <- c(
  'method = "nearest"',
  logit,
  paste0(logit, ', m.order = "smallest"'),
  paste0(logit, ', m.order = "closest"'),
  paste0(logit, ", caliper = 0.2"),
  paste0(logit, ", ratio = 2"),
  paste0(logit, ', estimand = "ATC", caliper = 0.2'),
  paste0(logit, ', ratio = 2, caliper = 0.2, exact = ~sex, m.order = "',
         c("largest", "smallest", "closest"), '"'),
  paste0(logit, ", caliper = c(0.2, age = 3), std.caliper = c(TRUE, FALSE)"),
  paste0(logit, ", exact = ~ward"),
  paste0(logit, ", s.weights = ~w"),
  paste0(logit, ", replace = TRUE, ratio = 3"),
  paste0(logit, ", replace = TRUE, caliper = c(age = 1), std.caliper = FALSE"),
  "replace = TRUE, ratio = 3",
  'link = "probit"',
  "distance = sqrt(data$lab) / 4",
  'distance = "mahalanobis", m.order = "closest"',
  'distance = "mahalanobis", m.order = "closest", ratio = 2',
  'distance = "mahalanobis", replace = TRUE',
  paste0(logit, ", mahvars = ~ age + bmi + lab + sex + site, caliper = 0.25"),
  'method = "optimal", distance = "mahalanobis", tol = 1e-9',
  'method = "optimal", distance = "mahalanobis", ratio = 2, tol = 1e-9',
  'method = "full", distance = "mahalanobis", estimand = "ATE", tol = 1e-9',
  'method = "subclass", subclass = 4',
  'method = "subclass", subclass = 4, estimand = "ATE"',
  'method = "cem", cutpoints = 3',
  'method = "cem", cutpoints = list(age = c(45, 55), bmi = 2, lab = 2), estimand = "ATE"'
)
record <- function(m) {
  pairs <- NULL
  if (!is.null(m$match.matrix)) {
    pairs <- cbind(as.integer(rownames(m$match.matrix)), as.integer(m$match.matrix)) - 1
    pairs <- pairs[!is.na(pairs[, 2]), ]
  }
  list(pairs = pairs, weights = signif(unname(m$weights), 8))
}
run <- function(formula, call) {
  record(suppressWarnings(eval(parse(text = paste0("matchit(formula, data, ", call, ")")))))
}
cases <- setNames(lapply(calls, run, formula = f), calls)
cases[["d ~ splines::bs(age, df = 4) + sex * site"]] <- run(d ~ splines::bs(age, df = 4) + sex * site, "")
cases[['d ~ age + sex, method = "cem"']] <- run(d ~ age + sex, 'method = "cem"')

matched <- match_data(matchit(f, data, link = "linear.logit"))
fit <- lm(y ~ d, matched, weights = weights)
paired <- list(
  estimate = coef(fit)[["d"]],
  std_error = sqrt(sandwich::vcovCL(fit, cluster = ~subclass, type = "HC0")[2, 2])
)
json <- function(value) jsonlite::toJSON(value, auto_unbox = TRUE, digits = NA, null = "null")
source <- paste0("MatchIt ", packageVersion("MatchIt"), " with optmatch ", packageVersion("optmatch"),
                 ", by matchit.R. Rows count from 0.")
lines <- paste0(sapply(names(cases), json), ": ", sapply(cases, json), collapse = ",\n")
writeLines(paste0('{"source": ', json(source), ',\n"paired": ', json(paired), ',\n"cases": {\n', lines, "\n}}"),
           "matchit.json")
