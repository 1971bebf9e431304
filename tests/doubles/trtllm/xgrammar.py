"""A stand-in for the one function of xgrammar that the adapter calls. It comes with TensorRT-LLM."""


class Grammar:
    @staticmethod
    def from_json_schema(schema):
        if "(?<=" in schema:
            raise RuntimeError(
                "[12:00:00] /project/cpp/regex_converter.cc:75: Lookbehind is not supported yet."
            )
