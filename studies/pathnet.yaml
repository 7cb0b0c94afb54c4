# Stepwise PathNet at the paper's size: 150 cells of 60 scans. docs/studies.md estimates the cost.
methods: [proposal-1, proposal-2, proposal-3, from-scratch, fine-tuning]
data:
  cifar100: tfds:cifar100
  svhn: tfds:svhn_cropped
  food101: tfds:food101
backbones: [inception_v3]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
set:
  data.duplicates: identical
