site_name: pepbayes
site_description: Objective Bayesian variable selection, tests and model averaging with PEP priors

# The built site opens from a folder, and fetches nothing from the network.
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [manual.css]

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_section_style: list
            docstring_options:
              warn_unknown_params: false

nav:
  - Start: index.md
  - Tutorials:
      - Linear regression: tutorials/linear.md
      - Logistic regression: tutorials/logistic.md
      - Poisson regression: tutorials/poisson.md
      - Survival: tutorials/survival.md
      - t-tests and ANOVA: tutorials/tests-and-anova.md
      - An exposure and its confounders: tutorials/exposure.md
      - Repeated measures: tutorials/repeated.md
  - Guides:
      - families.md
      - priors.md
      - formulas.md
      - files.md
      - effects.md
      - rows.md
      - plots-and-reports.md
      - saved-fits.md
      - credible-sets.md
      - large-problems.md
      - theory.md
      - scikit-learn.md
      - from-r.md
  - Reference:
      - commands.md
      - api.md
  - Background:
      - methods-default.md
      - methods-linear.md
      - methods-glm.md
      - studies.md
      - performance.md
      - sources.md
      - architecture.md
