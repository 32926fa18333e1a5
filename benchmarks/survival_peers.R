# Rscript survival_peers.R TASK FILE: prints JSON for survival_peers.py.
suppressMessages({
  library(survival)
  library(riskRegression)
})
words <- commandArgs(TRUE)
studies <- read.csv(words[2])
studies$treated <- factor(studies$treated)
terms <- "treated + x0 + x1 + x2 + x3 + x4"

doubly_robust <- function(d, se) {
  cox <- function(ending) {
    formula <- as.formula(sprintf("Surv(time, status == %d) ~ %s", ending, terms))
    do.call(coxph, list(formula, d, x = TRUE, y = TRUE))
  }
  event <- coxph(Surv(time, status) ~ treated + x0 + x1 + x2 + x3 + x4, d, x = TRUE, y = TRUE)
  chance <- glm(treated ~ x0 + x1 + x2 + x3 + x4, binomial, d)
  ate(event, treatment = chance, censor = cox(0), data = d, times = c(2, 5), cause = 1, se = se,
      verbose = FALSE)$diffRisk$estimate
}

weighted <- function(d) {
  curves <- survfit(Surv(time, status) ~ treated, d, weights = w, robust = TRUE)
  summary(curves, times = c(2, 5), rmean = 5)
  coxph(Surv(time, status) ~ treated, d, weights = w, ties = "breslow", robust = TRUE)
}

seconds <- function(call) system.time(call)[["elapsed"]]
answer <- switch(words[1],
  estimates = unname(lapply(split(studies, studies$run), doubly_robust, se = FALSE)),
  ate = seconds(doubly_robust(studies, TRUE)),
  weighted = seconds(weighted(studies))
)
cat(jsonlite::toJSON(answer, digits = NA, auto_unbox = TRUE))
