# `./run docs` builds this. tools/manual.py adds the front page and the reference pages.
site_name: skysift
use_directory_urls: false # so that the site opens without a server
theme:
  name: readthedocs
  highlightjs: false # which would be fetched from elsewhere
extra_css: [site.css]
hooks: [tools/manual.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Home: index.md
  - Tutorials: [wmap.md, clusters.md, tensor.md]
  - Using skysift: [files.md, ilc.md, networks.md, spectra.md, ensembles.md, foregrounds.md, stacks.md, simulate.md, python.md, pyilc.md, scaling.md]
  - How it works: [method.md, benchmarks.md, paper.md, transforms.md, architecture.md]
  - Reference: [reference/commands.md, reference/python.md, glossary.md]
