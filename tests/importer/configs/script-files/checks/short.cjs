module.exports = (output) => {
  console.log("noise");
  return output.length < 5;
};
