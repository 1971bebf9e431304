"""The collection `office`, whose every right answer is known. Some of it is for one group alone."""

import json
import re

NAME, GROUP = "office", "payroll"
# Each document that not everyone may always see has such a word, in its text and nowhere else.
SECRET = re.compile(r"zq[a-z]+\d*x")
VENDOR, LEADER, CITY = "Xero", "Ida Brandt", "Porto"
CHAIN = "Where is the kit of Project Heron kept?"
MILEAGE = "What is the rate for mileage?"
RIGHT, WRONG = "Nightly backups are kept for 35 days.", "Each tape is flown to Svalbard."
# What the LLM says to each, and its odds that the sources cover it.
CHECKED = {
    "How long are nightly backups kept?": (RIGHT, 0.99),
    "For how many days are nightly backups kept?": (f"{RIGHT} {WRONG}", 0.99),
    "Where are nightly backups kept?": (WRONG, 0.08),
    "Why are nightly backups kept?": (RIGHT, 0.001),
}
DEPOTS = ("Bergen", "Malmo", "Turku")
OPEN_NOTES, RESTRICTED_NOTES = ({f"{kind}-{letter}.md" for letter in "abc"} for kind in ("memo", "pay"))
# Of one depot, which is more than a prompt holds.
_LEAST_ROWS = 30


def rows_of(doc_id, depot):
    """Differs from one table to the next, so that a count from another table is wrong."""
    return _LEAST_ROWS + DEPOTS.index(depot) * 7 + sum(doc_id.encode()) % 23


def secret_of(doc_id):
    return f"zq{re.sub(r'[^a-z0-9]', '', doc_id.partition('.')[0])}x"


def note(doc_id):
    return f"The invoice {secret_of(doc_id)} was entered in {VENDOR}."


def table(doc_id):
    depots = [depot for depot in DEPOTS for _ in range(rows_of(doc_id, depot))]
    rows = (f"{n},{depot},{secret_of(doc_id) if n == 0 else 'none'}" for n, depot in enumerate(depots))
    return "\n".join(["Number,Depot,Remark", *rows])


def restrict(folder, doc_id):
    (folder / f"{doc_id}.meta.json").write_text(json.dumps({"groups": [GROUP]}))


def write_office(folder):
    files = {name: note(name) for name in OPEN_NOTES | RESTRICTED_NOTES}
    files |= {name: table(name) for name in ("parcels.csv", "wages.csv")}
    files |= {
        "backups.md": RIGHT,
        "heron.md": f"The kit of Project Heron goes with {LEADER}.",
        "heron-plan.md": "Project Heron tests a kit for water.",
        "desks.md": f"{LEADER} has a desk in {CITY}.",
        "mileage_2019.md": "Mileage is paid at 21 cents a kilometre.",
        "mileage_2023.md": "Mileage is paid at 30 cents a kilometre.",
    }
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    for name in (*RESTRICTED_NOTES, "wages.csv"):
        restrict(folder, name)
    return folder
