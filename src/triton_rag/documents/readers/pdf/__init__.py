"""PDF files.

A PDF holds placed letters and drawings, but no paragraphs or tables. `words` and `drawings` get the former
from PDFium, `page` and `document` rebuild the latter, and the other modules each do one step of that.
"""

from triton_rag.documents.readers.pdf.document import read

__all__ = ["read"]
