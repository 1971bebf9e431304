"""Applies to this server's question log the purges that were run on other machines of a shared store."""

from triton_rag.feedback.log import QuestionLog
from triton_rag.store.collection import collection_folders
from triton_rag.store.permissions import NOBODY, document_key, read_ledger


class SharedPurges:
    """A purge reaches a replica as an entry in the permission ledger that lets nobody see the document."""

    def __init__(self, question_log: QuestionLog) -> None:
        self._question_log = question_log
        # For each collection, the keys of the documents that have been dealt with.
        self._applied: dict[str, set[str]] = {}

    def apply(self) -> None:
        for name, folder in collection_folders().items():
            ledger = read_ledger(folder.permissions)
            purged = {key for key, access in ledger.documents.items() if access == NOBODY}
            if purged - self._applied.get(name, set()):
                logged = self._question_log.documents(name)
                doc_ids = [doc_id for doc_id in logged if document_key(doc_id) in purged]
                self._question_log.erase_documents(name, doc_ids)
            self._applied[name] = purged
