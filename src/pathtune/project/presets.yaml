# Overlays that `pathtune init --preset NAME` writes into params.yaml.
quick:
  data: {image_size: 128}
  backbone: {name: resnet18}

accurate:
  data: {image_size: 224}
  backbone: {name: auto}
  autofcl: {trials: 24, random_trials: 10}
  finetune: {epochs: 8}

# For `pathtune export --quantize int8`: this backbone's operations suit 8-bit activations.
edge:
  data: {image_size: 128}
  backbone: {name: efficientnet_lite0}

# Proposal 3 of Imai, Kawai and Nobuhara (2020).
paper-pathnet:
  data: {image_size: 224, interpolation: bilinear, validation_fraction: 0.02}
  backbone: {name: inception_v3}
  training:
    batch_size: 16
    learning_rate: 0.001
    schedule: constant
    layer_decay: 1.0
    label_smoothing: 0.0
    batch_norm: train
    flips: horizontal
    shift: 0.1
    rotation: 15.0
  pathnet:
    enabled: true
    generations: 30
    population: 20
    tournament: modified
    start: random
    bank: pretrained
    classifier: random
    bout_steps: epoch
    rate_share: 1.0
    judge: training_accuracy
    margin: 0.0
  autofcl: {enabled: false}
  finetune: {epochs: 0, head: pathnet, ship: last}

# Basha et al. The paper selects and reports on the same 20 %, so there is no test split.
paper-autofcl:
  data: {image_size: 224, stated_split: pool, validation_fraction: 0.2, test_fraction: 0.0}
  backbone: {name: vgg16, pooling: flatten}
  pathnet: {enabled: false, tune: none}
  autofcl:
    trials: 100
    random_trials: 20
    epochs: 20
    batch_size: 32
    optimizer: adagrad
    learning_rate: 0.01
    schedule: plateau
    judge: validation_accuracy
    start: random
    stop_early: false
    final_epochs: 200
  finetune: {epochs: 0, ship: last}
