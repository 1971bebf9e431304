"""What the soak asks, and what each reply must be, whichever route it takes."""

import json

from tests.soak import office

TEAMS = {"identity": "ERR-4012", "network": "ERR-4029", "storage": "ERR-5007"}
EFFORTS = ("fast", "auto", "thorough")
_CUT_SHORT = ("timeout", "cancelled")


def write_errors(sample):
    """Shortens the records that plain questions find, since reranking them was the soak's largest cost."""
    [file] = sample.rglob("*.jsonl")
    records = (
        {"_id": code, "text": f"Error {code}", "metadata": {"team": team}} for team, code in TEAMS.items()
    )
    file.write_text("\n".join(map(json.dumps, records)))
    return sample


class Plain:
    """Its answer holds its number, so no other request's will do."""

    def __init__(self, number, slow=False):
        self.number, self.team = number, list(TEAMS)[number % len(TEAMS)]
        self.inputs = {"query": f"Error? r{number}{'s' * slow}", "filter": {"team": self.team}}

    def check(self, reply):
        # One that is cut short before its first word may have no sources.
        if reply.get("sources") or ("sources" in reply and reply.get("response") != ""):
            assert _ids(reply) == [TEAMS[self.team]]
        if "response" in reply:
            _check_text(reply, f"Answer r{self.number} is yours")
        return "plain"


class InOffice:
    """Whatever else it checks, no part of the reply may show a document that its caller could not see."""

    def __init__(self, number, rng, clerk):
        self.number, self._clerk, self._effort = number, clerk, rng.choice(EFFORTS)
        self._groups = rng.choice([[], [office.GROUP]])
        self._hidden, self._visible = clerk.hidden_from(self._groups), clerk.visible_to(self._groups)
        self.inputs = {"collection": office.NAME, "groups": self._groups, "effort": self._effort}
        self.inputs |= {"query": self.query(rng), "explain": rng.random() < 0.2}

    def check(self, reply):
        """Returns what was shown, so that the report can tell that each case came up."""
        whole, details = json.dumps(reply), reply["details"]
        shown = [each for each in self._hidden if each in whole or office.secret_of(each) in whole]
        assert not shown, f"it shows {shown}"
        assert self._effort != "fast" or not details.get("steps"), "it took a step"
        if details["finish_reason"] in _CUT_SHORT:
            return self.check_cut_short(reply)
        # Those that were there from before the request until after it.
        self._visible &= self._clerk.visible_to(self._groups)
        return f"{type(self).__name__}: {self.check_whole(reply)}"

    def check_cut_short(self, reply):
        return "cut short"


class Checked(InOffice):
    def query(self, rng):
        self._question = rng.choice(list(office.CHECKED))
        self._said, self._odds = office.CHECKED[self._question]
        return self._question

    def check_cut_short(self, reply):
        if self._odds < 0.5:
            assert "Svalbard" not in reply["response"] and reply["details"]["confidence"] == "low"
        return "cut short"

    def check_whole(self, reply):
        if self._odds < 0.5:
            return _check_held_back(reply)
        _check_text(reply, self._said)
        marked = [reply["response"][start:end] for start, end in reply["details"]["unsupported"]]
        assert marked == [office.WRONG] * (office.WRONG in self._said)
        assert reply["details"]["confidence"] == ("low" if marked else "high")
        return "marked" if marked else "answered"


class Superseded(InOffice):
    def query(self, rng):
        self._is_past = rng.random() < 0.5
        return office.MILEAGE.replace("?", " in 2019?") if self._is_past else office.MILEAGE

    def check_whole(self, reply):
        _check_text(reply, f"Mileage is paid at {21 if self._is_past else 30} cents a kilometre.")
        assert all(each["superseded"] == ("2019" in each["doc_id"]) for each in reply["sources"])
        assert self._is_past or "mileage_2019.md" not in _ids(reply)
        return "old" if self._is_past else "current"


class Listed(InOffice):
    def query(self, _):
        return f"Which documents mention {office.VENDOR}?"

    def check_whole(self, reply):
        if self._effort == "fast":
            return _check_held_back(reply)
        listed, [step] = _ids(reply), reply["details"]["steps"]
        assert {each for each in self._visible if each.endswith(".md")} <= set(listed), "the list is partial"
        assert all(
            office.VENDOR in each["text"] and each["doc_id"] in reply["response"] for each in reply["sources"]
        )
        assert step["total"] == len(set(listed)) == len(listed)
        return "answered"


class Counted(InOffice):
    def query(self, rng):
        self._subject, self._depot = rng.choice(["parcels", "wages", "crates"]), rng.choice(office.DEPOTS)
        self._removals = self._clerk.removals
        return f"How many {self._subject} are in the {self._depot} depot?"

    def check_whole(self, reply):
        tables = [each["doc_id"] for each in reply["sources"] if each.get("query")]
        # The crates come and go, so they may be missing, or in two tables.
        is_due = self._effort != "fast" and f"{self._subject}.csv" in self._visible
        # If any table that the search found is removed before the query, the count is held back.
        is_due &= self._removals % 2 == 0 and self._removals == self._clerk.removals
        if not (tables or is_due):
            return _check_held_back(reply)
        assert len(tables) == 1 and tables[0].startswith(self._subject), "it did not query its own table"
        rows = f'rows where Depot = "{self._depot}" is {office.rows_of(tables[0], self._depot)}'
        _check_text(reply, f"In `{tables[0]}`, the number of {rows} [1].")
        return "answered"


class Chained(InOffice):
    def query(self, _):
        return office.CHAIN

    def check_whole(self, reply):
        if self._effort == "fast":
            return _check_held_back(reply)
        _check_text(reply, office.CITY)
        assert "desks.md" in _ids(reply) and reply["details"]["steps"][0]["tool"] == "search"
        return "answered"


FEATURES = (Checked, Superseded, Listed, Counted, Chained)


def _ids(reply):
    return [source["doc_id"] for source in reply["sources"]]


def _check_text(reply, expected):
    is_cut = reply["details"]["finish_reason"] in _CUT_SHORT
    assert expected.startswith(reply["response"]) if is_cut else reply["response"] == expected, expected


def _check_held_back(reply):
    assert reply["details"]["finish_reason"] == "no_answer" and not reply["sources"], "it was not held back"
    assert office.WRONG not in reply["response"] and office.RIGHT not in reply["response"]
    return "held back"
