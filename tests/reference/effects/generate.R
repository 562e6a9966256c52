# Writes emmeans.csv. Run it from the repository's root: Rscript tests/reference/effects/generate.R
# Made with R 4.2.2 and emmeans 1.8.4.
library(emmeans)
read <- function(name) read.csv(sprintf("src/pepbayes/datasets/%s.csv", name), stringsAsFactors = TRUE)

rows <- function(case, kind, grid) {
  found <- as.data.frame(confint(grid, adjust = "none"))
  k <- ncol(found)
  data.frame(case, kind, estimate = found[[k - 4]], se = found[[k - 3]], lower = found[[k - 1]], upper = found[[k]])
}

# Means and differences on the response's scale, averaged over the rows.
averaged <- function(case, model, variable) {
  grid <- emmeans(model, variable, counterfactuals = variable)
  rbind(rows(case, "means", grid), rows(case, "effects", contrast(grid, "trt.vs.ctrl")))
}

recall <- read("recall")
recall <- recall[seq_len(nrow(recall)) %% 7 != 0, ]  # unbalanced
linear <- lm(words ~ method * delay + room + age, recall)
grid <- emmeans(linear, "delay", weights = "outer")

election <- read("election")
election$schooling <- cut(election$education, c(0, 3, 5, 7))
logistic <- glm(vote ~ schooling * own_view + age, binomial, election)
counts <- glm(visits ~ health + deductible * diseases, poisson, read("visits"))

write.csv(
  rbind(
    rows("linear", "means", grid),
    rows("linear", "effects", contrast(grid, "trt.vs.ctrl")),
    averaged("logistic", logistic, "schooling"),
    averaged("poisson", counts, "health")
  ),
  "tests/reference/effects/emmeans.csv",
  row.names = FALSE
)
