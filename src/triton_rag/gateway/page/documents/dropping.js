// Lists the files in a drop, with those inside its folders.

// Each file has its path as `id`, and `read`, which gives the File, or null if it cannot be read.
export async function droppedFiles(transfer) {
  // A drop's items are gone after the first `await`.
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const lists = items.map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? filesUnder(entry) : [{ id: file.name, read: () => file }];
  });
  return (await Promise.all(lists)).flat();
}

async function filesUnder(entry) {
  const id = entry.fullPath.slice(1);
  if (entry.isFile) return [{ id, read: () => new Promise((resolve) => entry.file(resolve, () => resolve(null))) }];
  const [reader, files] = [entry.createReader(), []];
  // A folder is read in batches, of which the last is empty.
  for (;;) {
    const batch = await new Promise((resolve) => reader.readEntries(resolve, () => resolve(null)));
    if (!batch) return [...files, { id, read: () => null }];
    if (!batch.length) return files;
    for (const child of batch.filter(({ name }) => !name.startsWith("."))) files.push(...(await filesUnder(child)));
  }
}
