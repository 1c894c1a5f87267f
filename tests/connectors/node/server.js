// Serves the readings in a JSON file as history: node server.js FILE PORT FOLDER. It ends with its input.
const opcua = require("node-opcua");
const [file, port, folder] = process.argv.slice(2);

async function main() {
  const store = (name) => new opcua.OPCUACertificateManager({ rootFolder: `${folder}/${name}` });
  const server = new opcua.OPCUAServer({
    port: Number(port),
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    securityModes: [opcua.MessageSecurityMode.None],
    serverCertificateManager: store("server"),
    userCertificateManager: store("users"),
  });
  await server.initialize();
  const space = server.engine.addressSpace;
  const namespace = space.registerNamespace("urn:plant");
  for (const [name, readings] of Object.entries(JSON.parse(require("fs").readFileSync(file)))) {
    const dataType = readings.some(([, value]) => typeof value === "string") ? "String" : "Double";
    const node = namespace.addVariable({ browseName: name, nodeId: `s=${name}`, dataType, organizedBy: space.rootFolder.objects });
    if (!readings.length) continue;
    space.installHistoricalDataNode(node, { maxOnlineValues: 1e6 });
    for (const [seconds, value] of readings) {
      const statusCode = value === null ? opcua.StatusCodes.BadSensorFailure : opcua.StatusCodes.Good;
      const variant = value === null ? undefined : { dataType, value };
      await node.varHistorian.push(new opcua.DataValue({ value: variant, statusCode, sourceTimestamp: new Date(1000 * seconds) }));
    }
  }
  await server.start();
  process.stdin.on("end", () => process.exit()).resume();
}

main();
