"""Terms, kept terms, heredity and priors over models."""
