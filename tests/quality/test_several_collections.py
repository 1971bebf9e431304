"""One question over several collections."""


def places(prepared):
    return [candidate.document for candidate in prepared.prompt.candidates]


def test_each_question_finds_its_own_collection(ask):
    both = {"collections": ["handbook", "reports"]}

    newest = ask("How many outages does the latest monthly report count?", **both)
    assert places(newest)[0] == ("reports", "outages-2026-02.txt")
    assert places(ask("How do I connect to the VPN?", **both))[0] == ("handbook", "it/vpn.md")


def test_a_file_of_a_later_collection_is_read_whole(ask):
    def parts(**scope):
        sent = ask("Summarize people/leave.md", **scope).prompt.candidates
        return [c.passage.text for c in sent if c.document == ("handbook", "people/leave.md")]

    assert parts(collections=["reports", "handbook"]) == parts(collection="handbook") != []


def test_a_document_that_two_collections_hold_is_sent_once(ask):
    prepared = ask("How do I connect to the VPN?", collections=["default", "handbook", "default"])

    texts = [candidate.passage.text for candidate in prepared.prompt.candidates]
    assert len(texts) == len(set(texts)) > 0


def test_each_collection_keeps_its_permissions(ask):
    def documents(groups):
        prepared = ask("What is Project Zeppelin?", collections=["reports", "default"], groups=groups)
        return {(c["collection"], c["doc_id"]) for c in prepared.details["explain"]["candidates"]}

    assert ("default", "zeppelin.md") in documents(["board"]) - documents([])


def test_a_filter_that_leaves_a_document_in_each_collection_reads_neither_whole(ask):
    def reasons(*collections):
        prepared = ask("What does it say?", collections=list(collections), filter={"file": "it/security.md"})
        return {candidate["reason"] for candidate in prepared.details["explain"]["candidates"]}

    assert "filtered to one document" in reasons("reports", "handbook") - reasons("default", "handbook")


def test_every_collection_gives_its_glossary(ask):
    settings = {"collections": {"handbook": {"glossary": {"gap quarter": "sabbatical"}}}}
    prepared = ask("Can I take a gap quarter?", collections=["reports", "handbook"], settings=settings)

    assert prepared.details["explain"]["changes"] == {"gap quarter": "gap quarter (sabbatical)"}
