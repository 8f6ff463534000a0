<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.002.001.10"><CstmrPmtStsRpt>
  <GrpHdr><CreDtTm>2027-01-04T09:00:00</CreDtTm></GrpHdr>
  <OrgnlPmtInfAndSts>
    <OrgnlPmtInfId>RUN-1</OrgnlPmtInfId><PmtInfSts>RJCT</PmtInfSts>
    <StsRsnInf><Rsn><Cd>AM04</Cd></Rsn></StsRsnInf>
    <TxInfAndSts>
      <OrgnlEndToEndId>WAGE-1</OrgnlEndToEndId>
      <OrgnlTxRef>
        <Amt><InstdAmt Ccy="EUR">10.5</InstdAmt></Amt>
        <Cdtr><Nm>Example Ltd</Nm></Cdtr>
      </OrgnlTxRef>
    </TxInfAndSts>
  </OrgnlPmtInfAndSts>
</CstmrPmtStsRpt></Document>
