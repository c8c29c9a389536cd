// What Python put in the page.

const embedded = (id) => JSON.parse(document.getElementById(id).textContent);

export const shell = embedded("shell");
export const data = embedded("data");
