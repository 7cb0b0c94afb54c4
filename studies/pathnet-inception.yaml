# Stepwise PathNet with InceptionV3, on 1,000 training images of CIFAR-100. It reads a zip.
methods:
  proposal-1:
  proposal-2:
  proposal-3:
  from-scratch: {finetune.epochs: 40}
  fine-tuning: {finetune.epochs: 40}
  tuned-fine-tuning: {like: pathtune, autofcl.enabled: false, finetune: {epochs: 40, refit: false}}
data:
  cifar100: ../datasets/cifar100.zip
backbones: [inception_v3]
seeds: [0, 1, 2]
set:
  data: {image_size: 139, interpolation: bilinear}
  pathnet.generations: 20
