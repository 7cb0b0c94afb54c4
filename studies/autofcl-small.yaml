# AutoFCL for 2 cores. It reads UC Merced's class directories from a zip.
methods: [autofcl-bayesian, autofcl-random]
data:
  uc_merced: ../datasets/uc_merced.zip
backbones: [vgg16, resnet50, densenet121]
seeds: [0, 1, 2]
set:
  backbone.pooling: average
  autofcl: {trials: 10, random_trials: 5, final_epochs: 40}
published:
  - {method: autofcl-bayesian, data: uc_merced, backbone: vgg16, accuracy: 0.9683}
  - {method: autofcl-bayesian, data: uc_merced, backbone: resnet50, accuracy: 0.78}
  - {method: autofcl-bayesian, data: uc_merced, backbone: densenet121, accuracy: 0.808}
