module.exports = ({ vars }) => `js ${vars.q}`;
