# Stepwise PathNet for 2 cores. It reads train/ and test/ directories of CIFAR-100 images from a zip.
methods:
  proposal-1:
  proposal-2:
  proposal-3:
  from-scratch: {finetune.epochs: 6}
  fine-tuning: {finetune.epochs: 6}
  tuned-fine-tuning: {like: pathtune, pathnet.enabled: false, autofcl.enabled: false, finetune.epochs: 6}
data:
  cifar100_small: ../datasets/cifar100_small.zip
backbones: [resnet18]
seeds: [0, 1, 2]
set:
  data: {image_size: 32, interpolation: bilinear, validation_fraction: 0.1}
  training.batch_size: 64
  pathnet.generations: 3
