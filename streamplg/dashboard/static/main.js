import { startFleet } from "./fleet.js";
import { startStream } from "./stream.js";

startFleet();
startStream();
