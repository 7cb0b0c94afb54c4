# A study that takes a few minutes and needs no data.
methods: [linear-probe, pathtune]
data:
  digits: builtin:digits
backbones: [resnet18]
seeds: [0, 1]
set: {data.image_size: 32, autofcl.trials: 4, finetune.epochs: 3}
