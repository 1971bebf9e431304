// Builds elements. Strings only ever become text nodes, which keeps documents and answers inert.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function fromTemplate(id) {
  return document.importNode(document.getElementById(id).content.firstElementChild, true);
}

// Leaves equal children in place, so that they keep their selection, focus and scroll position.
export function updateChildren(parent, children) {
  children.forEach((child, at) => {
    const old = parent.childNodes[at];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

// A status is read aloud again whenever it is set, even to the same words.
export function setStatus(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function makeDismissable(dialog) {
  dialog.querySelector(".close").addEventListener("click", () => dialog.close());
  dialog.closedBy = "any";
}
