// Comforts of a request's forms. Each of them works without this.
"use strict";

{
  const isShort = (box) => box.matches("textarea[rows='1']") && !box.value.includes("\n");

  // A short text has a box that keeps pasted line breaks, and otherwise acts as a one-line field.
  if (isShort(document.activeElement)) document.activeElement.select();
  document.addEventListener("keyup", ({ key, target }) => {
    if (key === "Tab" && isShort(target) && target.value === target.defaultValue) target.select();
  });
  document.addEventListener("keydown", (event) => {
    const isPlain = !(event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing);
    const hasShift = matchMedia("(pointer: fine)").matches;
    if (event.key !== "Enter" || !isPlain || !hasShift || !isShort(event.target)) return;
    event.preventDefault();
    if (!event.repeat) event.target.form.requestSubmit();
  });

  // Words in one form outlive a refresh, and the sending of another form.
  const [page] = location.pathname.match(/.*\/requests\/\w+/) ?? [location.pathname];
  for (const box of document.querySelectorAll("textarea[data-keep]")) {
    const key = `approvals-draft ${document.querySelector(".me strong")?.textContent} ${page} ${box.id}`;
    box.value ||= sessionStorage.getItem(key) ?? "";
    if (box.value) box.closest("details")?.setAttribute("open", "");
    box.addEventListener("input", () => {
      sessionStorage.setItem(key, box.value);
      delete document.querySelector("[data-follow]")?.dataset.follow;
    });
    box.form.addEventListener("submit", () => sessionStorage.setItem(`approvals-sent ${key}`, key));
  }
}
