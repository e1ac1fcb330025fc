// Lint rules for the JavaScript samples and template.

import js from "@eslint/js";

// tsc reports undefined names, and knows the globals of each environment.
export default [js.configs.recommended, { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } }];
