# AutoFCL with 30 trials. It reads each set's class directories from a zip.
methods: [autofcl-bayesian, autofcl-random, original-head]
data:
  uc_merced: ../datasets/uc_merced.zip
  flowers102: ../datasets/flowers102.zip
backbones:
  vgg16:
  vgg16-pooled: {backbone: {name: vgg16, pooling: average}}
  resnet50: {backbone.pooling: average}
seeds: [0, 1, 2]
set:
  autofcl: {trials: 30, random_trials: 10}
published:
  - {method: autofcl-bayesian, data: uc_merced, backbone: vgg16, accuracy: 0.9683}
  - {method: autofcl-bayesian, data: uc_merced, backbone: resnet50, accuracy: 0.78}
