"""A few documents about an invented firm, and helpers to build passages."""

import json

from triton_rag.rag.model import Candidate, Retrieved
from triton_rag.types import Passage

DOCUMENTS = {
    "founder": "Ilse Varga founded the Norvik shipyard. She was born in 1931 in Szeged.",
    "architect": "Tomas Brandt designed the harbour lighthouse. He was born in 1902 in Kiel.",
    "poet": "Emil Sandoz wrote the town anthem. He was born in 1874, when his parents lived in Basel.",
    "leave": "Employees get 28 days of paid holiday a year. Unused days lapse at the end of March.",
    "travel": "Trips that cost more than 500 euros need the approval of a department manager.",
    "err-4012": "ERR-4012 means that the coolant pump has lost pressure. Close the inlet valve.",
    "err-4013": "ERR-4013 means that the coolant pump is too hot. Open the vent.",
    "canteen": "The canteen serves lunch from 11:30 to 14:00 on the second floor.",
}
GERMAN = {
    "urlaub": "Alle Beschäftigten haben Anspruch auf 28 Tage bezahlten Urlaub im Jahr.",
    "kantine": "Die Kantine im zweiten Stock ist werktags von halb zwölf bis zwei Uhr geöffnet.",
    "reisen": "Dienstreisen über 500 Euro muss die Abteilungsleitung vorher genehmigen.",
}


def write_corpus(file, documents):
    records = [{"_id": key, "text": text, "metadata": {"name": key}} for key, text in documents.items()]
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    return file


def passage(text, doc_id="doc", start=0, **fields):
    defaults = {"title": "", "heading": "", "page": None, "metadata": {}}
    return Passage(doc_id=doc_id, text=text, start=start, end=start + len(text), **defaults | fields)


def ranked(passages, relevances):
    candidates = [
        Candidate(passage=item, score=1 - rank / 1000, relevance=relevance, row=rank)
        for rank, (item, relevance) in enumerate(zip(passages, relevances, strict=True), 1)
    ]
    return Retrieved(collection="default", release="r", candidates=candidates)
