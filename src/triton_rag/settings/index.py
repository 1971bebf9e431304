from triton_rag.settings.section import Gpus, Section


class IndexSettings(Section):
    gpus: Gpus = ()
