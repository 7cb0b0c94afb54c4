"""The colours and the Matplotlib settings of every figure."""

BLUE, ORANGE, GREY, PALE = "#2563a8", "#d9730d", "#6b7280", "#e5e7eb"
STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    # A class called $x$ is a name and no formula.
    "text.parse_math": False,
    # The browser draws the text, with fonts for every script.
    "svg.fonttype": "none",
    "svg.hashsalt": "pathtune",
}
