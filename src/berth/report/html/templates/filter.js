for (const box of document.querySelectorAll(".filter")) {
  const listing = box.parentElement;
  const [input, output] = box.children;
  const textOf = (row) => Array.from(row.cells, (cell) => cell.textContent).join(" ").toLowerCase();
  const texts = new Map();
  box.hidden = false;
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    let found = 0;
    for (const chunk of listing.querySelectorAll(".chunk")) {
      const earlier = found;
      for (const row of chunk.querySelector("tbody").rows) {
        if (!texts.has(row)) texts.set(row, textOf(row));
        row.hidden = !words.every((word) => texts.get(row).includes(word));
        found += !row.hidden;
      }
      chunk.hidden = found === earlier;
      chunk.classList.toggle("continued", earlier > 0 && words.length > 0);
    }
    listing.classList.toggle("filtered", words.length > 0);
    // Chunks off the screen keep their full height until laid out, which is affordable only for a few rows.
    listing.classList.toggle("few", found <= 500);
    listing.querySelector(".rest").open = words.length > 0;
    output.value = words.length ? `${found.toLocaleString("en")} found` : "";
  });
}
