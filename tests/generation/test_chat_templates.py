import shutil

import pytest

from tests.harness import SMALL_LLM
from triton_rag.errors import RagError
from triton_rag.models.llm import describe_llm, text_folder
from triton_rag.rag.generation.chat import ChatFormat
from triton_rag.settings.llm import LlmSettings

CHAT = [
    ("system", " Be brief.\n"),
    ("user", 'Hi  <b>é</b> "漢"\n'),
    ("assistant", "Hello"),
    ("user", " Why?"),
]
# What transformers adds to Jinja, and what published templates use of it.
TEMPLATES = {
    "white space": "{% for m in messages %}\n  {% if m %}\n {{ m.content|trim }}\n {% endif %}{% endfor %}\n",
    "json": "{{ messages | tojson }}{{ messages[-1] | tojson(indent=2, sort_keys=true) }}",
    "loop controls": (
        "{% for m in messages * 2 %}{{ m.content }}{% if loop.index > 4 %}{% break %}{% endif %}{% endfor %}"
    ),
    "variables": (
        "{{ bos_token }}{{ tools is none }}{{ documents }}{{ strftime_now('%Y') }}{{ tone }}"
        "{{ add_generation_prompt }}{{ enable_thinking }}{{ messages | join(attribute='content') }}"
    ),
    "generation marks": (
        "{% set seen = namespace(count=0) %}{% for m in messages %}{% generation %}"
        "{% set seen.count = loop.index %}{{ m.content }}{% endgeneration %}{% endfor %}{{ seen.count }}"
    ),
}


def chat_format(folder, template, **settings):
    shutil.copytree(text_folder(LlmSettings(model=SMALL_LLM)), folder, dirs_exist_ok=True)
    (folder / "chat_template.jinja").write_text(template)
    return ChatFormat(LlmSettings(model=str(folder), **settings))


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize("name", [*TEMPLATES, "HuggingFaceTB/SmolLM3-3B"])
def test_a_template_renders_as_in_transformers(name, thinking, tmp_path):
    from transformers import AutoTokenizer

    template = TEMPLATES.get(name) or describe_llm(LlmSettings(model=name)).chat_template
    ours = chat_format(tmp_path, template, template_variables={"tone": "dry"})

    assert ours.encode(CHAT, thinking) == AutoTokenizer.from_pretrained(tmp_path).apply_chat_template(
        [{"role": role, "content": content} for role, content in CHAT],
        add_generation_prompt=True,
        enable_thinking=thinking,
        tone="dry",
        return_dict=False,
    )


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% for part in messages[-1].content %}{{ part.text }}{% endfor %}", "leaves out"),
        ("{% for tool in tools %}{% endfor %}", "not iterable"),
        ("{{ raise_exception('give me audio') }}", "give me audio"),
        ("{% unknown %}", "unknown tag"),
    ],
)
def test_a_template_that_cannot_show_a_question_is_refused_at_the_start(template, cause, tmp_path):
    with pytest.raises(RagError, match=f"chat template of .* cannot be used: .*{cause}"):
        chat_format(tmp_path, template)
