site_name: jaxpoac
site_dir: build/site
strict: true
theme:
  name: readthedocs
  highlightjs: false
hooks:
  - scripts/command_help.py
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            members: false
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            docstring_section_style: list
nav:
  - index.md
  - tutorial.md
  - How to:
      - choosing.md
      - commands.md
      - logs.md
      - embedding.md
      - features.md
      - sweeps.md
      - exact.md
      - families.md
      - geometry.md
  - Background:
      - method.md
      - actor-critic.md
      - paper.md
      - benchmarks.md
      - formats.md
  - Reference:
      - reference/index.md
      - reference/commands.md
      - reference/output.md
      - reference/learners.md
      - reference/settings.md
      - reference/large-runs.md
      - reference/environments.md
      - reference/logs.md
      - reference/suites.md
      - reference/popgym.md
      - reference/exploration.md
      - reference/skills.md
      - reference/rewards.md
      - reference/files.md
      - reference/losses.md
      - exact: reference/exact.md
      - theorems: reference/theorems.md
      - sweep: reference/sweep.md
      - geometry: reference/geometry.md
