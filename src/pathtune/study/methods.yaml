# The methods that a study can name. Each is laid over its preset.
proposal-1:
  preset: paper-pathnet
  pathnet: {tournament: original, bank: random}
proposal-2:
  preset: paper-pathnet
  pathnet: {bank: random}
proposal-3:
  preset: paper-pathnet
# A generation is two scans, so these two train for 60 epochs.
from-scratch:
  preset: paper-pathnet
  pathnet: {enabled: false, tune: all, bank: random}
  finetune: {epochs: 60}
fine-tuning:
  preset: paper-pathnet
  pathnet: {enabled: false, tune: all}
  finetune: {epochs: 60}

autofcl-bayesian:
  preset: paper-autofcl
autofcl-random:
  preset: paper-autofcl
  autofcl: {strategy: random}
original-head:
  preset: paper-autofcl
  autofcl: {strategy: original}

pathtune:
  preset: quick
linear-probe:
  preset: quick
  pathnet: {enabled: false, tune: none}
  autofcl: {enabled: false}
  finetune: {epochs: 0}
