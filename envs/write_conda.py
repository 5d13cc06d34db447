"""Write the conda environments from the pinned requirements. `make pins` runs this."""

from pathlib import Path

from packaging.requirements import Requirement

ENVS = Path(__file__).parent
PYTHON = "3.11"
#: What jobs import, each with its name on conda-forge.
SAME_NAME = (
    "clarabel cvxpy highspy joblib jsonschema numpy pandas pyyaml scikit-learn scipy threadpoolctl"
)
NAMES = {n: n for n in SAME_NAME.split()} | {"matplotlib": "matplotlib-base", "torch": "pytorch"}
SOURCES = {
    "kerneldro.yaml": ["requirements.txt"],
    "arks.yaml": ["requirements.txt", "requirements-arks.txt"],
}


def environment(name: str) -> str:
    lines = [
        "# Written by `make pins`.",
        "channels:",
        "  - conda-forge",
        "dependencies:",
    ]
    lines.append(f"  - python={PYTHON}")
    for source in SOURCES[name]:
        for line in (ENVS / source).read_text(encoding="utf-8").splitlines():
            if line.startswith("#"):
                continue
            pin = Requirement(line)
            markers = {"python_version": PYTHON, "python_full_version": f"{PYTHON}.0"}
            if pin.name in NAMES and (pin.marker is None or pin.marker.evaluate(markers)):
                lines.append(f"  - {NAMES[pin.name]}{pin.specifier}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for name in SOURCES:
        (ENVS / name).write_text(environment(name), encoding="utf-8")
