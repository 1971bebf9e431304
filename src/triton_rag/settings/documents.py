from pydantic import PositiveInt

from triton_rag.settings.section import Section


class DocumentSettings(Section):
    max_file_mb: PositiveInt = 1024
