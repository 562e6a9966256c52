# Seeded random formulas and expressions, with the values that R gives them.
# Run `Rscript generate.R` in this folder. The files beside it came from R 4.2.2.

set.seed(1)
pick <- function(choices) choices[[sample.int(length(choices), 1)]]
digits <- function(x) paste(sprintf("%.15g", x + 0), collapse = " ")
write_table <- function(x, name) write.table(x, name, sep = "\t", quote = FALSE, row.names = FALSE)

# Numbers a to e, and the factors f to i in a full factorial.
data <- expand.grid(f = c("p", "q", "r"), g = c("p", "q"), h = c("p", "q"), i = c("p", "q"))
for (name in letters[1:5]) data[[name]] <- sample(c(-3:-1, 1:5), nrow(data), replace = TRUE)
data$y <- round(rnorm(nrow(data)), 2)
write_table(data, "data.tsv")

# Operands joined by operators, with few brackets, so that precedence decides the meaning.
chain <- function(operand, operators, depth) {
  text <- operand(depth)
  for (step in seq_len(pick(1:3))) text <- paste(text, pick(operators), operand(depth))
  text
}

random_terms <- function(names, depth = 1) {
  operand <- function(depth) {
    if (depth == 0 || runif(1) < 0.65) return(paste0(pick(c(rep("", 15), "+")), pick(names)))
    paste0("(", random_terms(names, depth - 1), ")", pick(c("", "", "^2", "^3")))
  }
  chain(operand, c("+", "+", "+", "-", "*", "*", ":", "/", "%in%"), depth)
}

labels_of <- function(side) attr(terms(as.formula(call("~", side))), "term.labels")

# Whether a subtraction removes nothing, an operand is left empty, or one term has a power.
# R lets these pass, and pepbayes refuses them.
is_idle <- function(side) {
  if (!is.call(side)) return(FALSE)
  sign <- as.character(side[[1]])
  parts <- Filter(Negate(is.numeric), as.list(side)[-1])
  if (any(vapply(parts, is_idle, TRUE))) return(TRUE)
  sizes <- lengths(lapply(parts, labels_of))
  switch(sign,
    "(" = , "+" = FALSE,
    "-" = length(labels_of(side)) == sizes[1],
    "^" = sizes < 2,
    any(sizes == 0)
  )
}

# For numbers, each column's product with y; for factors, whose coding may differ where a margin
# is absent, the rank and the residual sum of squares.
formula_row <- function(names, factors) {
  formula <- paste("y ~", random_terms(names))
  model <- terms(as.formula(formula), data = data[c("y", setdiff(names, "."))])
  x <- model.matrix(model, data)
  fit <- lm.fit(x, data$y)
  values <- if (factors) c(fit$rank, sum(fit$residuals^2)) else crossprod(x, data$y)[-1]
  side <- str2lang(gsub(".", "(a + b + c + d + e)", formula, fixed = TRUE))[[3]]
  labels <- paste(attr(model, "term.labels"), collapse = " ")
  row <- data.frame(formula, terms = labels, values = digits(round(values, 10)))
  if (is_idle(side)) row[-1] <- "refused"
  row
}

rows <- function(count, make) do.call(rbind, replicate(count, make(), simplify = FALSE))
write_table(rows(250, function() formula_row(c(letters[1:5], letters[1:5], "."), FALSE)), "numbers.tsv")
write_table(rows(100, function() formula_row(letters[6:9], TRUE)), "factors.tsv")

random_expression <- function(depth = 1) {
  operand <- function(depth) {
    kind <- runif(1)
    text <- if (depth > 0 && kind < 0.2) {
      paste0(pick(c("", "", "abs")), "(", random_expression(depth - 1), ")")
    } else if (kind < 0.8) {
      pick(letters[1:5])
    } else {
      pick(c("2", "3", "0.5", "4L", "TRUE", "(f == 'q')", "f %in% c('p', 'r')"))
    }
    suffix <- pick(c(rep("", 12), "^2", "^-1", " %in% c(1, 2, 4)", " %in% -1:2"))
    paste0(pick(c(rep("", 8), "-", "-", "+", "!")), text, suffix)
  }
  arithmetic <- c("+", "-", "*", "*", "/", "^", "%%", "%%", "%/%")
  chain(operand, c(arithmetic, arithmetic, "==", "!=", "<", "<=", ">", ">=", "&", "&", "|", "|"), depth)
}

# R's operators, stopping where pepbayes refuses (an undefined value, arithmetic on a range or on
# text) and where the last bit decides a remainder.
guarded <- new.env()
for (sign in c("+", "-", "*", "/", "^", "%%", "%/%")) local({
  operator <- get(sign)
  rounds <- sign %in% c("%%", "%/%")
  guarded[[sign]] <- function(...) {
    operands <- list(...)
    value <- operator(...)
    stopifnot(lengths(operands) %in% c(1, nrow(data)), is.finite(value), abs(value) < 1e9)
    stopifnot(!rounds || all(unlist(operands) * 1024 == round(unlist(operands) * 1024)))
    value
  }
})

expression_row <- function() {
  repeat {
    expression <- paste0("I(", random_expression(), ")")
    if (grepl(":2 ^", expression, fixed = TRUE)) next  # a range's ends must be plain numbers
    formula <- try(as.formula(paste("~", expression), env = guarded), silent = TRUE)
    x <- tryCatch(model.matrix(formula, data)[, 2], condition = function(problem) NULL)
    if (length(x) == nrow(data) && length(unique(signif(x, 8))) > 1) break
  }
  data.frame(expression, values = digits(c(sum(x), sum(x * data$y))))
}
write_table(rows(400, expression_row), "expressions.tsv")
