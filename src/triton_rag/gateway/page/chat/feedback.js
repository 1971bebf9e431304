// The thumbs under an answer, and the comment that may follow them.

import { plainWords } from "../errors.js";

const PROMPTS = { up: "What was good? (optional)", down: "What was wrong? (optional)" };

export function offerFeedback(root, record, { api, onChange }) {
  const [thanks, form] = [root.querySelector(".thanks"), root.querySelector(".comment")];
  const [thumbs, comment] = [root.querySelectorAll(".rating"), form.querySelector("input")];
  const showRating = () => thumbs.forEach((thumb) => (thumb.ariaPressed = String(thumb.value === record.rating)));

  async function rate(rating, text) {
    try {
      await api.rate(record.details.request_id, rating, text);
    } catch (error) {
      thanks.textContent = `Not sent. ${plainWords(error)}`;
      return;
    }
    record.rating = rating;
    showRating();
    onChange();
    thanks.textContent = text ? "Thank you for your comment." : "Thank you.";
    comment.placeholder = PROMPTS[rating];
    form.hidden = Boolean(text);
    if (text) root.querySelector(`.rating[value=${rating}]`).focus();
    else form.scrollIntoView({ block: "nearest" });
  }

  showRating();
  for (const thumb of thumbs) thumb.addEventListener("click", () => rate(thumb.value));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    rate(record.rating, comment.value.trim());
  });
}
