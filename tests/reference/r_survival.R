# Writes r_survival.json: simulated data, and what R's survival package makes of them.
# Run from this folder with: Rscript r_survival.R
library(survival)
set.seed(1)
simulate <- function(n, arms, digits, competing) {
  x <- round(rnorm(n), 2)
  arm <- sample(arms, n, TRUE) - 1
  event <- rexp(n, 0.15 * exp(0.5 * x - 0.4 * arm))
  other <- if (competing) rexp(n, 0.08) else Inf
  censored <- pmin(rexp(n, 0.08 + 0.04 * arm), 12)
  time <- pmin(event, other, censored)
  status <- ifelse(time == event, 1, ifelse(time == other, 2, 0))
  data.frame(x, arm, time = round(time, digits), status, w = round(rgamma(n, 3) * (1 + arm), 2))
}
analyse <- function(d, times = c(1, 2.5, 6)) {
  d$id <- seq_len(nrow(d))
  by_arm <- lapply(split(d, d$arm), function(part) {
    fit <- do.call(survfit, list(Surv(time, factor(status, 0:max(status))) ~ 1, part,
                                 weights = part$w, id = part$id))
    at <- summary(fit, times = times)
    area <- residuals(fit, times = max(times), type = "auc", weighted = TRUE)
    lost <- summary(fit, rmean = max(times))$table[2, "rmean"]
    list(risk = at$pstate[, 2], risk_error = at$std.err[, 2],
         mean = max(times) - lost, mean_error = sqrt(sum(matrix(area, nrow(part))[, 2]^2)))
  })
  cox <- coxph(Surv(time, status == 1) ~ factor(arm), d, weights = w, ties = "breslow",
               robust = TRUE, control = coxph.control(eps = 1e-13, toler.chol = 1e-14))
  list(data = d[names(d) != "id"], times = times, arms = unname(by_arm),
       log_hazard_ratio = I(unname(coef(cox))), log_hazard_ratio_error = I(unname(sqrt(diag(vcov(cox))))))
}
cases <- list(
  "few ties" = analyse(simulate(150, 2, 4, FALSE)),
  "whole years" = analyse(simulate(150, 2, 0, FALSE)),
  "competing events, with ties" = analyse(simulate(200, 2, 1, TRUE)),
  "three arms" = analyse(simulate(240, 3, 1, TRUE))
)
source <- paste0("survival ", packageVersion("survival"), ", ", R.version.string)
jsonlite::write_json(list(source = source, cases = cases), "r_survival.json",
                     digits = NA, auto_unbox = TRUE, dataframe = "columns")
