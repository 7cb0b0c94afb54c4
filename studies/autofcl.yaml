# AutoFCL at the paper's size. docs/studies.md estimates the cost.
methods: [autofcl-bayesian, autofcl-random, original-head]
data:
  caltech101: tfds:caltech101
  flowers102: tfds:oxford_flowers102
  uc_merced: tfds:uc_merced
backbones:
  vgg16:
  resnet50: {backbone.pooling: average}
  densenet121: {backbone.pooling: average}
  mobilenet: {backbone.pooling: average}
  nasnet_mobile: {backbone.pooling: average}
seeds: [0, 1, 2]
published:
  - {method: autofcl-bayesian, data: caltech101, backbone: vgg16, accuracy: 0.9438}
  - {method: autofcl-bayesian, data: caltech101, backbone: resnet50, accuracy: 0.9113}
  - {method: autofcl-bayesian, data: caltech101, backbone: densenet121, accuracy: 0.895}
  - {method: autofcl-bayesian, data: caltech101, backbone: mobilenet, accuracy: 0.9207}
  - {method: autofcl-bayesian, data: caltech101, backbone: nasnet_mobile, accuracy: 0.8777}
  - {method: autofcl-bayesian, data: flowers102, backbone: vgg16, accuracy: 0.9883}
  - {method: autofcl-bayesian, data: flowers102, backbone: resnet50, accuracy: 0.9721}
  - {method: autofcl-bayesian, data: flowers102, backbone: densenet121, accuracy: 0.6091}
  - {method: autofcl-bayesian, data: flowers102, backbone: mobilenet, accuracy: 0.586}
  - {method: autofcl-bayesian, data: flowers102, backbone: nasnet_mobile, accuracy: 0.413}
  - {method: autofcl-bayesian, data: uc_merced, backbone: vgg16, accuracy: 0.9683}
  - {method: autofcl-bayesian, data: uc_merced, backbone: resnet50, accuracy: 0.78}
  - {method: autofcl-bayesian, data: uc_merced, backbone: densenet121, accuracy: 0.808}
  - {method: autofcl-bayesian, data: uc_merced, backbone: mobilenet, accuracy: 0.88}
  - {method: autofcl-bayesian, data: uc_merced, backbone: nasnet_mobile, accuracy: 0.7228}
