# Edit, then run `dvc repro`. Only the stages that a change concerns run again.
format_version: 1
seed: 0
time_limit_minutes: null       # for the whole pipeline; with null, the work is fixed and repeatable

data:
  source: builtin:digits       # or a directory, a .zip, a label table (.csv, .jsonl, .xlsx), tfds:NAME
  path_column: null            # a table's column of paths or ids; null infers it
  label_column: null           # a table's column of classes; null infers it
  image_directory: null        # relative to the source, or to its directory if it is a table
  encoding: null               # of a table or of a zip's member names, such as cp1252; null is UTF-8
  image_size: 64               # pixels a side, 32 to 1024
  validation_fraction: 0.16
  test_fraction: 0.2           # with 0, every figure is a validation figure
  stated_split: keep           # a split that the source brings; or pool, to split anew
  interpolation: bicubic       # or bilinear
  duplicates: similar          # also re-encoded, resized, mirrored and cropped copies; or identical

backbone:
  name: resnet18               # auto, resnet18, resnet50, dinov2_small, vgg16, densenet121,
                               # dinov2_base, convnext_tiny, inception_v3, mobilenet_v3, efficientnet_lite0,
                               # mobilenet, nasnet_mobile, an hf:// preset, a .keras file, or the directory
                               # of an earlier model
  candidates: [resnet18, mobilenet_v3, convnext_tiny, dinov2_small]  # what auto chooses from
  weights: null                # a local copy of a listed backbone's weights, instead of a download
  downscale: true              # under a time limit, it may run below data.image_size
  pooling: average             # of the last feature map; or flatten
  precision: auto              # bfloat16 where the hardware has it; or float32, bfloat16

training:                      # for the layer search and for fine-tuning
  batch_size: 32
  learning_rate: auto          # Adam's peak rate at the top of the network
  schedule: cosine             # with warm-up; or constant
  layer_decay: 0.05            # the lowest gene's rate, as a share of the top one's
  label_smoothing: 0.1
  batch_norm: frozen           # or train: adjustable genes update their statistics
  flips: auto                  # those that keep the class; or none, horizontal, all
  shift: 0.0                   # up to this share of the side
  zoom: 0.0                    # cuts off up to this share of the side
  rotation: 0.0                # up to this many degrees
  cache_megabytes: 1500        # for activations of the fixed layers, and on a GPU for images

pathnet:                       # which layers to tune
  enabled: false               # the search has shown no gain over `tune: auto`, and takes time
  generations: 3               # two geopaths train in each
  population: 4
  tournament: modified         # the last winner always plays; or original
  start: ladder                # all layers, then ever fewer top ones; or random
  bank: pretrained             # or random, which needs training.batch_norm: train
  classifier: probe            # start from the linear probe; or random
  bout_steps: 8                # batches for each contender; or epoch
  rate_share: 0.08             # a bout trains at this share of the learning rate
  judge: validation_loss       # or training_accuracy
  margin: 0.1                  # a challenger must beat the champion by this share of its score
  tune: auto                   # when not enabled: as many top genes as the time limit allows;
                               # or all, none, random, or how many top genes

autofcl:                       # which head to use
  enabled: true                # false keeps the linear head
  trials: 12
  strategy: bayesian           # or random; or original, which tries only the backbone's own head
  random_trials: 6             # before Expected Improvement takes over
  parallel_trials: 1           # how many are proposed at once, for a cluster
  epochs: 12
  batch_size: 64
  optimizer: adam              # or adagrad
  learning_rate: 0.002
  schedule: cosine             # or plateau
  judge: validation_loss       # or validation_accuracy
  start: probe                 # the first trial is the linear probe; or random
  inputs: blocks               # with start: probe, also search which blocks feed the head; or last
  margin: 0.1                  # another head must beat the probe by this share of its loss or error
  stop_early: true             # gives up a trial that is below the median after a third
  final_epochs: 0              # trains the best head anew for this long

finetune:
  epochs: auto                 # 4 to 12, for about 200 steps; 0 skips it. A time limit is filled instead
  head: autofcl                # or pathnet: the classifier that the layer search left
  ship: best                   # by validation; or last: the final weights, however they score
  refit: true                  # with ship: best, the last epochs also train on the validation images

executor:                      # where contenders and trials run; it changes no result
  name: local                  # or ray
  address: auto                # of the Ray cluster
  cpus_per_job: 1
  gpus_per_job: 0.0
