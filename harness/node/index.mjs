export { ReaderError, check, serve } from "./index.cjs";
