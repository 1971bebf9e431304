// Finds the sentences of a passage that support what an answer says.

// As on the server, longer words are compared by their start, which stands in for stemming in any language.
const STEM_LETTERS = 5;
// The share of a statement's words, by their length, that must be in the passage before anything is marked.
const LEAST_COVERAGE = 0.3;
// A further sentence is marked if it adds this share of the words that were found.
const LEAST_ADDITION = 0.25;
// The question only settles ties.
const QUESTION_WEIGHT = 0.1;

const wordSegmenter = new Intl.Segmenter(undefined, { granularity: "word" });
const sentenceSegmenter = new Intl.Segmenter(undefined, { granularity: "sentence" });

const letters = (terms) => [...terms].join("").length;

// Returns each supporting sentence's `start` and `end`, in order.
export function supportingSentences(passage, statements, question) {
  const sentences = sentencesOf(passage);
  const found = statements.flatMap((statement) => support(sentences, statement, termsOf(question)));
  return sentences.filter((sentence) => found.includes(sentence));
}

function support(sentences, statement, questionTerms) {
  const terms = termsOf(statement.replace(/(?<!\w)[[【][^\]】]{1,12}[\]】]/g, " "));
  // A word that is in many of the sentences says little about which is meant.
  const weigh = (some) => some.reduce((sum, term) => sum + 1 / sentences.filter((s) => s.terms.has(term)).length, 0);
  const within = (sentence, some) => weigh([...some].filter((term) => sentence.terms.has(term)));
  const inPassage = (some) => [...some].filter((term) => sentences.some((sentence) => sentence.terms.has(term)));
  // A bare "Yes" has no words to look for, so there the question's stand in.
  const wanted = terms.size < 3 && !inPassage(terms).length ? questionTerms : terms;
  let missing = inPassage(wanted);
  if (!missing.length || letters(missing) < letters(wanted) * LEAST_COVERAGE) return [];
  const [chosen, least] = [[], weigh(missing) * LEAST_ADDITION];
  for (;;) {
    const scores = sentences.map((sentence) => within(sentence, missing) + QUESTION_WEIGHT * within(sentence, questionTerms));
    const best = sentences[scores.indexOf(Math.max(...scores))];
    if (chosen.length && within(best, missing) <= Math.max(least, 1)) return chosen;
    chosen.push(best);
    missing = missing.filter((term) => !best.terms.has(term));
  }
}

function sentencesOf(passage) {
  // A line that was only wrapped does not end a sentence. The text keeps its length.
  const unwrapped = passage.replace(/(?<=[^\n|.!?:])\n(?=\p{Ll})/gu, " ").replace(/(?<=^ *\d+)\./gm, ")");
  return [...sentenceSegmenter.segment(unwrapped)].map(({ segment, index }) => ({
    start: index + segment.length - segment.trimStart().length,
    end: index + segment.trimEnd().length,
    terms: termsOf(segment),
  }));
}

function termsOf(text) {
  const words = [...wordSegmenter.segment(text.toLowerCase())].filter((part) => part.isWordLike);
  return new Set(words.map(({ segment }) => (/\d/.test(segment) ? segment : segment.replace(/s$/, "").slice(0, STEM_LETTERS))));
}
