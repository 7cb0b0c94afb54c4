stages:
  # Hashes what DVC cannot name: the images, backbone files, and the installed code of each stage.
  fingerprint:
    cmd: python -m stages.fingerprint
    always_changed: true
    outs:
      - fingerprints/prepare.json: {cache: false, persist: true}
      - fingerprints/backbone.json: {cache: false, persist: true}
      - fingerprints/pathnet.json: {cache: false, persist: true}
      - fingerprints/autofcl.json: {cache: false, persist: true}
      - fingerprints/finetune.json: {cache: false, persist: true}
      - fingerprints/report.json: {cache: false, persist: true}

  prepare:
    cmd: python -m stages.prepare
    params: [seed, data]
    deps:
      - stages/prepare.py
      - fingerprints/prepare.json
    outs: [data/prepared, data/timings/prepare.json]

  backbone:
    cmd: python -m stages.backbone
    params: [seed, time_limit_minutes, backbone]
    deps:
      - data/prepared
      - stages/backbone.py
      - fingerprints/backbone.json
    outs: [data/backbone, data/timings/backbone.json]

  pathnet:
    cmd: python -m stages.pathnet
    params: [seed, time_limit_minutes, training, pathnet]
    deps:
      - data/prepared
      - data/backbone
      - stages/pathnet.py
      - fingerprints/pathnet.json
    outs: [data/pathnet, data/timings/pathnet.json]

  autofcl:
    cmd: python -m stages.autofcl
    params: [seed, time_limit_minutes, autofcl]
    deps:
      - data/backbone/backbone.json
      - data/pathnet
      - stages/autofcl.py
      - fingerprints/autofcl.json
    outs: [data/autofcl, data/timings/autofcl.json]

  finetune:
    cmd: python -m stages.finetune
    params: [seed, time_limit_minutes, training, finetune]
    deps:
      - data/prepared
      - data/backbone
      - data/pathnet
      - data/autofcl
      - stages/finetune.py
      - fingerprints/finetune.json
    outs:
      - data/finetune
      - data/model
      - data/timings/finetune.json
      - reports/predictions.csv
      - reports/label_issues.csv
    metrics:
      - reports/metrics.json:
          cache: false

  report:
    cmd: python -m stages.report
    params:
      # The whole file: the summary run logs all of it, and a stray key must not go unnoticed.
      - params.yaml:
    deps:
      - data/prepared/manifest.csv
      - data/backbone
      - data/pathnet
      - data/autofcl
      - data/finetune
      - data/model
      - data/timings/prepare.json
      - data/timings/backbone.json
      - data/timings/pathnet.json
      - data/timings/autofcl.json
      - data/timings/finetune.json
      - reports/metrics.json
      - reports/predictions.csv
      - stages/report.py
      - fingerprints/report.json
    outs: [reports/report.html, reports/figures]

plots:
  - Fine-tuning:
      x: epoch
      y: {data/finetune/epochs.csv: [training_accuracy, validation_accuracy]}
  - Layer search:
      template: scatter
      x: generation
      y: {data/pathnet/generations.csv: validation_loss}
  - Head search:
      template: scatter
      x: trial
      y: {data/autofcl/trials.csv: validation_accuracy}
  - Confusion:
      template: confusion
      x: predicted
      y: {reports/predictions.csv: label}
