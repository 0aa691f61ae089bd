site_name: batchcast
site_dir: build/site
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/site_hooks.py]

theme:
  name: readthedocs
  highlightjs: false  # the site loads nothing from elsewhere

markdown_extensions: [fenced_code, tables]
extra_css: [site.css]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/typing]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: true
            show_source: false
            show_bases: false
            show_signature_annotations: true
            separate_signature: true
            inherited_members: true
            members_order: source
            filters: ["!^_"]

nav:
  - index.md
  - For admins:
      - guides/advise.md
      - guides/plan.md
      - guides/verify.md
      - guides/collect.md
      - guides/slurm.md
      - guides/own-logs.md
      - guides/calibration.md
      - guides/what-ifs.md
      - guides/run-times.md
      - guides/sweeps.md
      - guides/reports.md
  - For researchers:
      - tutorial.md
      - guides/plugins.md
      - guides/research.md
      - guides/regression.md
  - Policies:
      - guides/scheduling.md
      - guides/deferral.md
      - guides/power.md
      - guides/memory.md
  - Reference:
      - reference/scenario.md
      - reference/results.md
      - reference/logs.md
      - reference/commands.md
      - reference/cluster-api.md
      - reference/python.md
      - glossary.md
      - changelog.md
  - Background:
      - model.md
      - architecture.md
      - comparison.md
  - Measured:
      - results/slurm.md
      - results/calibration.md
      - results/noise.md
      - results/plan.md
      - results/scheduling.md
      - results/power.md
      - results/load.md
      - results/memory.md
      - results/synthetic.md
      - performance.md
