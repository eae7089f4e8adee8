import js from "@eslint/js";

const globals = (names) => ({ globals: Object.fromEntries(names.split(" ").map((name) => [name, "readonly"])) });

export default [
  js.configs.recommended,
  { languageOptions: globals("console process setInterval URL __dirname") },
  { files: ["fixtures/page.cjs"], languageOptions: globals("document getComputedStyle") },
];
