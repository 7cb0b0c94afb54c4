# Stepwise PathNet with ResNet-18, on 1,000 training images of each set. It reads them from zips.
methods:
  proposal-1:
  proposal-2:
  proposal-3:
  from-scratch: {finetune.epochs: 40}
  fine-tuning: {finetune.epochs: 40}
  tuned-fine-tuning: {like: pathtune, autofcl.enabled: false, finetune: {epochs: 40, refit: false}}
data:
  cifar100: ../datasets/cifar100.zip
  svhn: ../datasets/svhn.zip
  food101: ../datasets/food101.zip
backbones: [resnet18]
seeds: [0, 1, 2]
set:
  data: {image_size: 64, interpolation: bilinear}
  pathnet.generations: 20
