"""The models that a run can ship, under their names in metrics.json."""

LINEAR_PROBE, SEARCHED_HEAD, FINETUNED = "linear_probe", "searched_head", "finetuned"
CANDIDATE_TITLES = {
    LINEAR_PROBE: "linear probe",
    SEARCHED_HEAD: "searched head",
    FINETUNED: "fine-tuned model",
}
