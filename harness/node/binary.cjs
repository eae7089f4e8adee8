/** The command, from this platform's package. That is no dependency, since no registry has it. */
exports.binary = () => {
  const name = `staleproof-${process.platform}-${process.arch}`;
  try {
    return require.resolve(`${name}/staleproof`);
  } catch {
    throw new Error(`the package ${name} is missing; install it beside staleproof, or build the command from source`);
  }
};
