"""One package for each family of experiments: config, data, model, scores.

A config's `task` names its package, which provides:
  train(config, sources, workdir) -> Result
  load(description, weights) -> a model, with `predict`, `embed` and `evaluate` as they apply
"""
