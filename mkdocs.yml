site_name: Rodeo
site_dir: build/site
use_directory_urls: false
theme: readthedocs
exclude_docs: |
  /*.py
  __pycache__
hooks:
  - docs/pages.py
nav:
  - index.md
  - tutorial.md
  - How to:
      - own-agents.md
      - wrappers.md
      - offline.md
      - teaching.md
      - window.md
  - Manual:
      - environment.md
      - corrals.md
      - exact.md
      - scoring.md
      - ground-truth.md
      - agents.md
      - commands.md
      - glossary.md
  - Findings:
      - results.md
      - performance.md
      - ground-truth-examples.md
      - answers.md
  - Reference:
      - reference/rodeo_env.md
      - reference/rodeo_env.sb3.md
      - reference/rodeo_env.duel.md
      - reference/rodeo_env.heuristics.md
      - reference/rodeo_agents.md
      - reference/rodeo_agents.settings.md
  - development.md
  - CHANGELOG.md
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - toc:
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/typed, .]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            inherited_members: true
            members_order: source
            docstring_section_style: list
            filters: ["!^_"]
