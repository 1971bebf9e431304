"""Streams one answer from the engine that `llm` owns: sources, then text, then details."""

from triton_rag.rag.generation.answer import AnswerDecoder
from triton_rag.serving.calls import Reply, Tensors, stack
from triton_rag.serving.request import LLM_ROUTES
from triton_rag.serving.steps.batching import Item
from triton_rag.serving.steps.generating import GeneratingStep
from triton_rag.serving.steps.postprocessor import closing_details


class LlmStream(GeneratingStep):
    async def respond(self, items: list[Item], reply: Reply) -> Tensors:
        (item,) = items
        request, pipeline = item.request, self.context.pipeline
        settings = pipeline.for_collection(request.retrieved.collection).context
        answer = AnswerDecoder(self.tokenizer, request.sampling.stop_words)

        def send(name: str, text: str) -> None:
            if text:
                reply.send(stack([{name: text}]), final=False)

        if request.finish_reason == "no_answer":
            send("sources", request.sources(pipeline))
            send("response", settings.no_answer_text)
        else:
            # The job comes first, so that an engine that is down is an error before anything is sent.
            async with self.generating(item) as generation:
                if request.route not in LLM_ROUTES:
                    send("sources", request.sources(pipeline))
                async for tokens in generation:
                    send("response", answer.add(tokens))
                    if answer.stopped:
                        break
            send("response", answer.finish() + request.ending)
        return stack([{"details": closing_details(request, answer, settings)}])
