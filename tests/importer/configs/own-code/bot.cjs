module.exports = class {
  constructor(options) {
    this.mark = options.config.mark;
  }
  id() {
    return "bot";
  }
  async callApi(prompt, context) {
    return { output: prompt + this.mark + context.vars.q };
  }
};
